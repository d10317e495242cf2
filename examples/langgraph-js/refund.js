// A LangGraph.js graph whose refund waits for a person and is paid once, however often it is run.
//     EFFECTGATE_TOKEN=... node refund.js unix:/PATH/gate.sock ORDER LEDGER_FILE
import { appendFile } from "node:fs/promises";
import {
  Annotation,
  Command,
  END,
  MemorySaver,
  START,
  StateGraph,
  interrupt,
} from "@langchain/langgraph";
import { Gate } from "./gate.js";

const [address, order, ledger] = process.argv.slice(2);
if (!ledger || !process.env.EFFECTGATE_TOKEN) {
  console.error("Usage: EFFECTGATE_TOKEN=... node refund.js ADDRESS ORDER LEDGER_FILE");
  process.exit(2);
}
for (const product of ["LANGSMITH", "LANGCHAIN"]) {
  process.env[`${product}_TRACING`] = process.env[`${product}_TRACING_V2`] = "false";
}

const gate = new Gate(address, process.env.EFFECTGATE_TOKEN);

async function pay(args) {
  await appendFile(ledger, `${JSON.stringify(args)}\n`);
  return `refunded ${args.cents} cents`;
}

async function refund({ order, cents }, { configurable: { attempt } }) {
  const call = { key: "refund", tool: "refund", args: { order, cents } };
  // LangGraph runs a node from its top on resume. The gate, not the resume value, says what runs.
  for (;;) {
    const { hold, result } = await gate.effect(attempt, call, pay);
    if (!hold) return { receipt: result };
    interrupt(hold.id);
  }
}

const State = Annotation.Root({ order: Annotation, cents: Annotation, receipt: Annotation });
const graph = new StateGraph(State)
  .addNode("assess", () => ({ cents: 90_000 }))
  .addNode("refund", refund)
  .addEdge(START, "assess")
  .addEdge("assess", "refund")
  .addEdge("refund", END)
  .compile({ checkpointer: new MemorySaver() });

const run = `refund-${order}`;
const invoke = (input) =>
  gate.run(run, (attempt) => graph.invoke(input, { configurable: { thread_id: run, attempt } }));

try {
  let state = await invoke({ order });
  while (state.__interrupt__) {
    const holdId = state.__interrupt__[0].value;
    console.log(`held as ${holdId}`);
    let hold;
    do hold = await gate.call("Wait", { holdId, timeoutSeconds: 5 });
    while (hold.state === "pending");
    state = await invoke(new Command({ resume: hold.state }));
  }
  console.log(state.receipt);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  gate.close();
}
