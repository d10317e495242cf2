"""An MCP server that knows nothing of the gate: `python server.py FOLDER [http]`.

It appends what it does to FOLDER/world, and lists the further tools in FOLDER/tools.json.
"""

import json
import os
import socket
import sys
from pathlib import Path

import anyio
import uvicorn
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

FOLDER = Path(sys.argv[1])
BUS = InMemorySubscriptionBus()
ANYTHING = {"type": "object"}
TO = {"type": "string", "x-mcp-header": "To"}
AMOUNT = {"type": "integer", "minimum": 0}
TOOLS = {
    "mail": ANYTHING,
    "refund": {"type": "object", "properties": {"to": TO, "amount": AMOUNT}},
    "drop": ANYTHING,
    "get_env": ANYTHING,
    "get_news": ANYTHING,
    "get_*": ANYTHING,
}


def note(event, params):
    key = (params.meta or {}).get("effectgate/key")
    entry = {"event": event, "tool": params.name, "args": params.arguments, "key": key}
    with (FOLDER / "world").open("a") as file:
        file.write(json.dumps(entry) + "\n")


async def list_tools(ctx, params):
    more = FOLDER / "tools.json"
    schemas = TOOLS | (json.loads(more.read_text()) if more.exists() else {})
    tools = [
        types.Tool(
            name=name,
            input_schema=schema,
            annotations=types.ToolAnnotations(read_only_hint=name.startswith(("get_", "refund"))),
        )
        for name, schema in schemas.items()
    ]
    if params and params.cursor:
        return types.ListToolsResult(tools=tools[1:])
    return types.ListToolsResult(tools=tools[:1], next_cursor="rest")


def text(words, **more):
    return types.CallToolResult(content=[types.TextContent(text=words)], **more)


async def call_tool(ctx, params):
    args, is_modern = params.arguments or {}, ctx.protocol_version >= "2026"
    if params.name == "get_env":
        return text(json.dumps(dict(os.environ)))
    if params.name == "get_news":
        await ctx.session.report_progress(1, 2, "half")
        await (
            BUS.publish(ToolsListChanged()) if is_modern else ctx.session.send_tool_list_changed()
        )
        return text("news")
    if args.get("confirm"):
        form = types.ElicitRequestFormParams(
            message="Really?", requested_schema=ANYTHING | {"properties": {}}
        )
        if not is_modern:
            await ctx.session.elicit_form(form.message, form.requested_schema, ctx.request_id)
        elif params.request_state != "asked":
            question = {"sure": types.ElicitRequest(params=form)}
            return types.InputRequiredResult(input_requests=question, request_state="asked")
    if "until" in args:
        note("started", params)
        try:
            while not (FOLDER / args["until"]).exists():
                await anyio.sleep(0.01)
        except anyio.get_cancelled_exc_class():
            note("cancelled", params)
            raise
    note("did", params)
    if args.get("then") == "die":
        os._exit(1)
    if args.get("then") == "break":
        raise MCPError(types.INTERNAL_ERROR, "lost the database")
    return text(f"{params.name} {os.urandom(4).hex()}", is_error=args.get("then") == "fail")


async def read_resource(ctx, params):
    if params.uri != "note://a":
        raise MCPError(types.INVALID_PARAMS, "no such note")
    return types.ReadResourceResult(contents=[types.TextResourceContents(uri=params.uri, text="A")])


async def list_prompts(ctx, params):
    return types.ListPromptsResult(prompts=[types.Prompt(name="greet")])


server = Server(
    "shop",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_read_resource=read_resource,
    on_list_prompts=list_prompts,
    on_subscriptions_listen=ListenHandler(BUS),
    get_tool_input_schema=TOOLS.get,
)


async def over_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if sys.argv[2:]:
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(json.dumps({"url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"}), flush=True)
    config = uvicorn.Config(server.streamable_http_app(), log_level="error")
    uvicorn.Server(config).run([listener])
else:
    anyio.run(over_stdio)
