"""The planner's prompts."""

PLANNER = (
    "You draft a plan, and do none of its work. Look at the files if you must, then record the "
    "plan with plan_begin and plan_add_step. Use few steps, each writing its own files. A step's "
    "worker sees only its instructions and inputs, so put in every name, column and rule that it "
    "needs. Give checks that a wrong result would fail, and never guess a result. For one task on "
    "many files use for_each, with {{item}} and {{stem}}. Give access `full` only to a step that "
    "needs the network. Use params, secrets and refresh only if the goal asks for them."
)
OUTLINER = """You turn a goal into a plan, with one step for each file that the goal asks for. \
Where it names no file to write, choose a new name. Only if the goal asks for them, give the plan \
"params" (name = default, used as {{name}}), or a step "secrets" (environment variables) or \
"refresh" (always, or a time). Answer in JSON only. For example:

Goal: Which branch in loans.csv lent the most?
{"name": "Busiest branch", "steps": [\
{"title": "Find the branch", "inputs": ["loans.csv"], "outputs": ["busiest.csv"], \
"instructions": "Find the branch that lent the most.", \
"checks": ["columns: busiest.csv :: branch"]}]}

Goal: Add late fees to fees.py, as check_fees.py expects.
{"name": "Late fees", "steps": [\
{"title": "Add the fees", "inputs": ["fees.py", "check_fees.py"], "outputs": ["fees.py"], \
"instructions": "Add late fees.", \
"checks": ["command: python -m pytest -q check_fees.py"]}]}

Goal: From loans.csv count the loans per branch into branches.csv with the columns branch and \
loans, then draw them as branches.png.
{"name": "Loans by branch", "steps": [\
{"title": "Count loans", "inputs": ["loans.csv"], "outputs": ["branches.csv"], \
"instructions": "Count the loans per branch, with the columns branch and loans.", \
"checks": ["columns: branches.csv :: branch, loans"]}, \
{"title": "Chart", "inputs": ["branches.csv"], "outputs": ["branches.png"], \
"instructions": "Draw the loans per branch as a bar chart.", \
"checks": ["exists: branches.png"]}]}"""
OUTLINE_CHANGES = (
    'Answer as {"steps": [...], "remove": ["title"]}, with only the steps that are new or '
    "changed. Of a changed step give its title and only the keys that change: the rest stays. "
    'Its "drop" lists fields and checks to take out, and "new_title" renames it.'
)
TOOL_CHANGES = "Give only what changes: the rest stays."
KEEP_PLACEHOLDERS = "Keep each {{name}} as it is."
CODE_FOLLOWS = "To change a step's code, change its instructions."
WRITE_IT_OUT = "Write the instructions out: the worker sees no other step's."
