"""Making a shell script stop at its first failed command."""

import shlex

# `set -eo pipefail` is not enough. It takes `sort big | head` for a failure, since sort dies of
# SIGPIPE (status 141), and it misses a failure in `echo "$(...)"`, whose subshell must tell the
# main shell.
_BASH = r"""
set -Eo pipefail;
shopt -s inherit_errexit 2>/dev/null || :;
dsh_on_error() {
  case $- in *e*) ;; *) return 0;; esac;
  if [ "$1" = 141 ] && [[ ${3//141/0} != *[1-9]* ]]; then
    set +e; trap 'set -e; trap - DEBUG' DEBUG;
  else
    [ -n "${dsh_told-}" ] || echo "Line $2 failed. If that is expected, add || true to it." >&2;
    dsh_told=yes;
    [ "$BASH_SUBSHELL" = 0 ] || kill -USR1 $$;
  fi;
};
trap 'dsh_told=yes; case $- in *e*) exit 1;; esac' USR1;
trap 'dsh_on_error $? $LINENO "${PIPESTATUS[*]}"' ERR;
"""
_SETUP = f'set -e; if [ -n "${{BASH_VERSION-}}" ]; then {" ".join(_BASH.split())} fi'
_ENDING = "dsh_status=$?; [ $dsh_status = 141 ] || exit $dsh_status"

# A script that runs its first argument in this way.
STRICT_ARGUMENT = f'{_SETUP}; dsh_script=$1; shift; eval "$dsh_script"; {_ENDING}'


def strict(script: str) -> str:
    """The result is one line, so that the shell's messages count the script's own lines."""
    escaped = shlex.quote(script.replace("\\", "\\\\").replace("\n", "\\n"))
    return f'{_SETUP}; eval "$(printf %b {escaped})"; {_ENDING}'
