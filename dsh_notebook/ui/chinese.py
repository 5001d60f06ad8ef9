"""Simplified Chinese. In a key, `#` is a number, `{}` any text and `(s)` a plural's ending."""

MESSAGES = {
    # States and figures
    "Needs approval": "待批准",
    "Ready": "就绪",
    "Running": "运行中",
    "Paused": "已暂停",
    "Stopped": "已停止",
    "Done": "已完成",
    "Out of date": "已过期",
    "Edited by you": "你已编辑",
    "to do": "待执行",
    "running": "运行中",
    "verified": "已验证",
    "failed": "失败",
    "Working …": "处理中……",
    "Working…": "处理中……",
    "Reading…": "阅读中……",
    "Proposing a split…": "正在提出拆分方案……",
    "Checking…": "检查中……",
    "Reviewing…": "审查中……",
    "# of # step(s) verified": "已验证 {}/{} 步",
    "# of # item(s) verified": "已验证 {}/{} 项",
    "# failed": "{} 项失败",
    "# skipped": "{} 项已跳过",
    "about # s left": "约剩 {} 秒",
    "about # min # s left": "约剩 {} 分 {} 秒",
    "# s": "{} 秒",
    "# min # s": "{} 分 {} 秒",
    "recorded replies": "录制的回复",
    "# model request(s)": "{} 次模型请求",
    "# token(s)": "{} token",
    "# of # tokens": "{}/{} token",
    "read access": "只读",
    "read-shell access": "只读，可运行代码",
    "write access": "可写",
    "full access": "完全访问",
    "after {}": "依赖第 {} 步",
    "stop point": "暂停点",
    "reviewed": "需审查",
    "# must agree": "需 {} 次一致",
    "attempt #": "第 {} 次尝试",
    # What an approval covers
    "Access": "权限",
    "For each": "逐项处理",
    "Reads": "读取",
    "Model sees": "模型可见",
    "# file(s), as the step declares no inputs:": "{} 个文件（此步未声明输入）：",
    "Writes": "写入",
    "Checks": "检查",
    "Time limit": "时限",
    "Instructions": "指令",
    "Code": "代码",
    "Folder": "文件夹",
    "Data goes to": "数据发往",
    "Confinement": "隔离",
    "Details": "详情",
    "Lessons (#)": "经验（{}）",
    "What was approved": "已批准的内容",
    "Changed since you approved it": "批准之后的改动",
    "The whole folder.": "整个文件夹。",
    "No model.": "不使用模型。",
    "{} (outside the folder, read-only)": "{}（在文件夹之外，只读）",
    "Reads its inputs and runs no code. No network.": "只读取输入，不运行代码，不联网。",
    "Runs code and changes no file. No network.": "运行代码，不改动文件，不联网。",
    "Runs code and writes only its outputs. No network.": "运行代码，只写入声明的输出，不联网。",
    "Runs code, uses the network, and may change any file that it sees.": (
        "运行代码，可以联网，可以改动它能看到的任何文件。"
    ),
    "Confined by {}: code reads only its inputs, system files and the interpreters, "
    "writes only in its own working copy, and has no network below full access.": (
        "由 {} 隔离：代码只能读取其输入、系统文件和解释器，只能写入自己的工作副本；"
        "除非拥有完全访问权限，否则不能联网。"
    ),
    "It can still change the permissions and dates of your other files.": (
        "它仍能改动你其他文件的权限和日期。"
    ),
    "It can still send signals to your other processes.": "它仍能向你的其他进程发送信号。",
    "No sandbox works here ({}).": "此处没有可用的沙箱（{}）。",
    "Code would run with all your rights: it could read and change your files "
    "and use the network.": "代码将以你的全部权限运行：它可以读取和改动你的文件，也可以联网。",
    "Running it takes --unconfined.": "运行它需要 --unconfined。",
    "The model asks: {}": "模型提问：{}",
    "The model proposes to split step #": "模型建议拆分第 {} 步",
    "Run this plan's code with my own rights, without a sandbox": (
        "不使用沙箱，以我的权限运行此计划的代码"
    ),
    # Buttons
    "Approve and run": "批准并运行",
    "Run": "运行",
    "Pause": "暂停",
    "Resume": "继续",
    "Stop": "停止",
    "Retry": "重试",
    "Retry the step": "重试此步",
    "Retry the failed items": "重试失败项",
    "Go on without them": "跳过它们并继续",
    "Keep my version": "保留我的版本",
    "Replace it (a backup is kept)": "替换（保留备份）",
    "Accept this split": "接受拆分",
    "Refuse and stop": "拒绝并停止",
    "Show changes": "查看改动",
    "Undo step # ({})": "撤销第 {} 步（{}）",
    "Freeze as code": "固化为代码",
    "Forget": "清除记录",
    "Transcript": "对话记录",
    "Close": "关闭",
    "{}? Click again": "{}？请再点一次",
    "Commands: {}": "命令：{}",
    # Why a plan stands as it does
    "Nothing runs until you approve it: on its card, with `approve`, or --yes.": (
        "批准之前不会运行任何内容。可在卡片上批准，或使用 `approve`、--yes。"
    ),
    "It is running in another kernel or terminal.": "它正在另一个内核或终端中运行。",
    "Pausing once the work under way has finished.": "当前的工作完成后即暂停。",
    "You paused it. `resume` goes on from here.": "你已暂停。`resume` 从这里继续。",
    "You stopped it. Unfinished steps changed nothing. `resume` goes on.": (
        "你已停止。未完成的步骤没有改动任何文件。`resume` 可继续。"
    ),
    "The run was cut off, as by a restart. `resume` goes on where it was.": (
        "运行被中断（例如重启）。`resume` 从中断处继续。"
    ),
    "This computer is on battery (`pauseOnBattery`). Plug it in to go on.": (
        "电脑正在使用电池（`pauseOnBattery`）。接通电源后继续。"
    ),
    "You refused the split. Edit the step, or `retry` it as it is.": (
        "你已拒绝拆分。请修改该步，或用 `retry` 原样重试。"
    ),
    "{} Once that is mended, `resume` goes on.": "{} 解决之后，用 `resume` 继续。",
    "Step # ({}) is a stop point. Look at its results, then `resume`.{}": (
        "第 {} 步（{}）是暂停点。查看结果后，用 `resume` 继续。{}"
    ),
    "You changed {}, which a verified result would replace. "
    "`skip` keeps your version; `resume` replaces it and keeps a backup.": (
        "你改动了 {}，而已验证的结果将替换它。`skip` 保留你的版本；`resume` 替换并保留备份。"
    ),
    "Another plan changed {}, which a verified result would replace. "
    "`skip` keeps that version; `resume` replaces it and keeps a backup.": (
        "另一个计划改动了 {}，而已验证的结果将替换它。`skip` 保留该版本；`resume` 替换并保留备份。"
    ),
    "Step # ({}) cannot start. {}": "第 {} 步（{}）无法开始。{}",
    "Step # ({}) failed. {} Edit the step, or `retry` it.": (
        "第 {} 步（{}）失败。{} 请修改该步，或用 `retry` 重试。"
    ),
    "Step # ({}) failed. {} Edit the step, or `retry` it. No usable split was proposed.": (
        "第 {} 步（{}）失败。{} 请修改该步，或用 `retry` 重试。没有可用的拆分方案。"
    ),
    "Step # ({}) failed. {} A split into # steps is proposed: `accept-split` or `refuse-split`.": (
        "第 {} 步（{}）失败。{} 建议拆分为 {} 步：`accept-split` 或 `refuse-split`。"
    ),
    "Step # ({}): # of # items failed ({}). {} "
    "`retry` tries them again; `skip` goes on without them.": (
        "第 {0} 步（{1}）：{3} 项中有 {2} 项失败（{4}）。{5} `retry` 重试；`skip` 跳过它们。"
    ),
    "Will run again: {}": "将重新运行：{}",
    "Will run again if step {} gives a new result.": "若第 {} 步的结果有变，将重新运行。",
    "The plan changed as you clicked, so nothing was done. Look again.": (
        "点击时计划已有变化，因此未执行任何操作。请重新查看。"
    ),
    "The cell has changed, so nothing was done. Run the cell first.": (
        "单元格已改动，因此未执行任何操作。请先运行该单元格。"
    ),
    "The cell has changed: it was deleted, so nothing was done. To go on without it, type {}.": (
        "单元格已被删除，因此未执行任何操作。如仍要继续，请输入 {}。"
    ),
    "Another cell has a different plan with this title. A title names one plan, so this text "
    "takes the place of that one, and a run may replace or remove its files. "
    "To keep both, change the title.": (
        "另一个单元格中有标题相同而内容不同的计划。一个标题只对应一个计划，因此这份内容会取代那一份，"
        "运行时可能替换或删除它的文件。如要两者都保留，请修改标题。"
    ),
    "Edited by you: {}. The step made another version.": "你已编辑：{}。此步生成的是另一个版本。",
    "Dropped, as they were not declared outputs: {}.": "以下文件未声明为输出，已丢弃：{}。",
    "Repairs to the model's code: {}.": "对模型代码的修复：{}。",
    "No sandbox works here. Tick the box to run the code without one.": (
        "此处没有可用的沙箱。如要不经沙箱运行代码，请勾选方框。"
    ),
    # The settings
    "Models": "模型",
    "Interpreters": "解释器",
    "Runner": "运行器",
    "Planner and executor": "规划者与执行者",
    "Default model": "默认模型",
    "Default window (tokens)": "默认上下文窗口（token）",
    "Ollama's address": "Ollama 地址",
    "Time limit (ms)": "时限（毫秒）",
    "Steps at once (0: automatic)": "并行步数（0 为自动）",
    "Time for an attempt (ms)": "每次尝试的时限（毫秒）",
    "Time for a check (ms)": "每项检查的时限（毫秒）",
    "Requests in an attempt": "每次尝试的请求上限",
    "Model for retries": "重试用的模型",
    "Model for splits": "拆分用的模型",
    "Model for reviews": "审查用的模型",
    "Pause on battery": "使用电池时暂停",
    "Write result cells": "写入结果单元格",
    "Language": "语言",
    "Executor's model": "执行者的模型",
    "Executor's start": "执行者的启动方式",
    "Token budget (0: inherited)": "token 预算（0 为继承）",
    "Delegation (0: off)": "委派（0：关闭）",
    "Allowed tools": "允许的工具",
    "Denied tools": "禁用的工具",
    "Executor's persona": "执行者的角色设定",
    "Guidance for the planner": "给规划者的指引",
    "Provider": "提供方",
    "Its name on the server": "服务器上的名称",
    "Address": "地址",
    "Variable that holds the key": "存放密钥的环境变量",
    "Window (tokens)": "上下文窗口（token）",
    "New model's name": "新模型的名称",
    "Default": "默认",
    "Default ({})": "默认（{}）",
    "true": "是",
    "false": "否",
    "Save": "保存",
    "Remove": "移除",
    "Add a model": "添加模型",
    "Test the connection": "测试连接",
    "Add it from {} ({} is set)": "从 {} 添加（已设置 {}）",
    "First type a new name, as the model's server knows it.": "请先输入模型在服务器上的名称。",
    "Added. To use it, make it the default model or name it in a step, and save.": (
        "已添加。将它设为默认模型或在步骤中指定，保存后即可使用。"
    ),
    "Removed. Save to keep it so.": "已移除，保存后生效。",
    "Saved. The settings apply from now on.": "已保存，设置即刻生效。",
    "{} on {} answered in # s. Window: #.": "{}（{}）在 {} 秒内作出应答。上下文窗口：{}。",
    "In use: {} on {}, with a window of # tokens.": "当前使用：{}（{}），上下文窗口 {} token。",
    "DSH_NOTEBOOK_MODEL outranks the default model.": "DSH_NOTEBOOK_MODEL 优先于默认模型。",
    "{} was changed meanwhile, so nothing was saved. Run the cell again.": (
        "{} 在此期间被改动过，因此没有保存。请重新运行此单元格。"
    ),
}
