"""The planner's prompts."""

PLANNER = (
    "You draft a plan, and do none of its work. Look at the files if you must, then record the "
    "plan with plan_begin and plan_add_step. Use few steps, each writing its own files. A step's "
    "worker sees only its instructions and inputs, so put in every name, column and rule that it "
    "needs. Give checks that a wrong result would fail, and never guess a result: `unique` on "
    "keys, an `assert` that totals of all rows add up, `numbers` on a report of earlier steps' "
    "tables. Where the goal names no output, name one: a table or JSON. For one task on "
    "many files use for_each, with {{item}} and {{stem}}. Give access `full` only to a step that "
    "needs the network. Use params, secrets and refresh only if the goal asks for them."
)
OUTLINER = """You turn a goal into a plan, with one step for each file that the goal asks for. \
Where it names no file to write, choose a new name: .csv for a table or a list, .json for one \
figure, .png for a chart, .md for a text. One step reads, works out and saves its result. \
"does" is one of: sum, count, mean, median, max, min, pick, filter, chart, text, other. \
"only" is the condition on \
the rows. Only if the goal asks for them, give the plan "params" (name = default, used as \
{{name}}), or a step "secrets" (environment variables) or "refresh" (always, or a time). Answer \
in JSON only. For example:

Goal: Which branch in loans.csv lent the most?
{"name": "Busiest branch", "steps": [\
{"title": "Find the branch", "inputs": ["loans.csv"], "outputs": ["busiest.csv"], \
"instructions": "Find the branch that lent the most.", "does": "pick"}]}

Goal: 借阅.csv 中成人读者平均借几天？
{"name": "平均借阅天数", "steps": [\
{"title": "计算平均天数", "inputs": ["借阅.csv"], "outputs": ["平均天数.json"], \
"instructions": "计算成人读者的平均借阅天数。", "does": "mean", "of": "天数", "by": [], \
"only": "成人读者"}]}

Goal: Add late fees to fees.py, as check_fees.py expects.
{"name": "Late fees", "steps": [\
{"title": "Add the fees", "inputs": ["fees.py", "check_fees.py"], "outputs": ["fees.py"], \
"instructions": "Add late fees.", "does": "other", \
"checks": ["command: python -m pytest -q check_fees.py"]}]}

Goal: From loans.csv total the fee per branch into branches.csv with the columns branch and \
fee, then draw them as branches.png.
{"name": "Fees by branch", "steps": [\
{"title": "Total the fees", "inputs": ["loans.csv"], "outputs": ["branches.csv"], \
"instructions": "Total the fee per branch, with the columns branch and fee.", \
"does": "sum", "of": "fee", "by": ["branch"], "only": "", \
"checks": ["columns: branches.csv :: branch, fee"]}, \
{"title": "Chart", "inputs": ["branches.csv"], "outputs": ["branches.png"], \
"instructions": "Draw the fee per branch as a bar chart.", "does": "chart"}]}"""
OUTLINE_CHANGES = (
    'Answer as {"steps": [...], "remove": ["title"]}, with only the steps that are new or '
    "changed. Of a changed step give its title and only the keys that change: the rest stays. "
    'Its "drop" lists fields and checks to take out, and "new_title" renames it.'
)
TOOL_CHANGES = "Give only what changes: the rest stays."
KEEP_PLACEHOLDERS = "Keep each {{name}} as it is."
CODE_FOLLOWS = "To change a step's code, change its instructions."
LEFT_OUT = "This check may not hold for a right result, or may pass a wrong one, so it is left out:"
WRITE_IT_OUT = "Write the instructions out: the worker sees no other step's."
