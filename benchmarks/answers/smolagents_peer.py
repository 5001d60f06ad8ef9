"""Gives one task to smolagents' CodeAgent. Run by the peer's own Python: URL TASK STEPS."""

import sys

from smolagents import AgentError, CodeAgent, OpenAIServerModel

url, task, steps = sys.argv[1:]
model = OpenAIServerModel(
    "model",
    api_base=url,
    api_key="none",
    flatten_messages_as_text=True,
    max_tokens=800,
    client_kwargs={"timeout": None, "max_retries": 0},
)
agent = CodeAgent(
    tools=[],
    model=model,
    max_steps=int(steps),
    additional_authorized_imports=["*"],
    executor_kwargs={"additional_functions": {"open": open}},
)
try:
    answer = agent.run(task)
except AgentError:
    answer = ""
print("FINAL:", "" if str(answer).startswith("Error in generating") else answer)
