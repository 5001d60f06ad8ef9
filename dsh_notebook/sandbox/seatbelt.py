"""Confinement on macOS: a command line for sandbox-exec(1)."""

_BASE = """
(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow file-read-metadata)
(allow file-read-data (literal "/"))
(allow file-read* file-write-data (subpath "/dev/fd"))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem ipc-posix-shm)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow system-socket (socket-domain AF_UNIX))
"""
_NETWORK = """
(allow system-socket)
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.dnssd.service")
  (global-name "com.apple.networkd")
  (global-name "com.apple.ocspd")
  (global-name "com.apple.trustd.agent"))
"""
_RULES = {
    "list": "(allow file-read-data (literal {}))",
    "read": "(allow file-read* file-map-executable (subpath {}))",
    "use": "(allow file-read* file-write-data file-ioctl (literal {}))",
    "write": "(allow file-read* file-write* file-map-executable (subpath {0}))"
    "(allow network-bind network-inbound network-outbound (subpath {0}))",
}


def wrap(argv: list[str], paths: dict[str, list[str]], *, network: bool) -> list[str]:
    """Paths go in as parameters, so that no file name can become part of the profile."""
    rules, parameters = [_BASE, _NETWORK if network else ""], []
    for kind, rule in _RULES.items():
        for number, path in enumerate(paths[kind]):
            rules.append(rule.format(f'(param "{kind}{number}")'))
            parameters += ["-D", f"{kind}{number}={path}"]
    return ["/usr/bin/sandbox-exec", "-p", "\n".join(rules), *parameters, *argv]
