"""A Google ADK agent asks for a refund and a mail. Neither happens until a person approves.

pip install ".[google-adk]" && python examples/google_adk.py
"""

import asyncio
from collections.abc import AsyncGenerator
from pathlib import Path
from tempfile import TemporaryDirectory

from google.adk.agents import LlmAgent
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types

from effectgate import Gate, Policy
from effectgate_adapters.google_adk import guard, resume

POLICY = """
default = "ask"

[[rule]]
tool = "send_mail"
then = "allow"
"""
world: list[str] = []


def refund(order_id: str, amount: int) -> str:
    """Pay money back."""
    world.append(f"refunded {amount} on {order_id}")
    return "Refunded."


def send_mail(to: str) -> str:
    """Tell a customer about their refund."""
    world.append(f"mailed {to}")
    return "Sent."


class ScriptedModel(BaseLlm):
    """Stands in for a real model, so that no key is needed."""

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        parts = [
            types.Part.from_function_call(name="refund", args={"order_id": "o-1", "amount": 900}),
            types.Part.from_function_call(name="send_mail", args={"to": "ann@example.com"}),
        ]
        if len(llm_request.contents) > 1:
            parts = [types.Part(text="The refund is on its way.")]
        yield LlmResponse(content=types.Content(role="model", parts=parts))


async def main(gate: Gate) -> None:
    agent = LlmAgent(name="clerk", model=ScriptedModel(model="scripted"), tools=[refund, send_mail])
    runner = guard(InMemoryRunner(agent, app_name="shop"), gate)
    session = await runner.session_service.create_session(app_name="shop", user_id="ann")

    async def send(message: types.Content) -> None:
        events = runner.run_async(user_id="ann", session_id=session.id, new_message=message)
        async for event in events:
            if event.content and event.content.parts and event.content.parts[0].text:
                print("Agent:", event.content.parts[0].text)

    await send(types.UserContent("Refund order o-1."))
    print("Before the approval:", world)
    for hold in gate.pending():
        print("Approving", hold.tool, hold.args)
        gate.approve(hold.id, by="dana")
    await send(resume())
    await send(resume())  # a second delivery does nothing
    print("After it:", world)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, Gate(Path(folder, "gate.db"), Policy.parse(POLICY)) as g:
        asyncio.run(main(g))
