// A small client of the sidecar, built from gate.proto alone.
import { randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const PROTO = new URL("../../kernel/effectgate/sidecar/gate.proto", import.meta.url);
const DEADLINE_MS = 10_000;
const LEASE_SECONDS = 30;
const TRIES = 3;

export class Gate {
  #client;
  #token;

  /** `address` is unix:PATH or a loopback HOST:PORT. Anything else needs TLS credentials. */
  constructor(address, token) {
    const definition = protoLoader.loadSync(fileURLToPath(PROTO), { longs: Number });
    const { Gate: Client } = grpc.loadPackageDefinition(definition).effectgate.v1;
    this.#client = new Client(address, grpc.credentials.createInsecure());
    this.#token = token;
  }

  /** Call a unary method, and send the same request again if the reply is lost. */
  async call(method, request) {
    const send = promisify(this.#client[method]).bind(this.#client);
    const metadata = new grpc.Metadata({ waitForReady: true });
    metadata.set("authorization", `Bearer ${this.#token}`);
    for (let tries = 1; ; tries++) {
      try {
        return await send(request, metadata, { deadline: Date.now() + DEADLINE_MS });
      } catch (error) {
        const lost = [grpc.status.UNAVAILABLE, grpc.status.DEADLINE_EXCEEDED].includes(error.code);
        if (!lost || tries === TRIES) throw error;
      }
    }
  }

  /** Run `body(attempt)` as one attempt at a run, renewing its lease meanwhile. */
  async run(run, body) {
    const attempt = await this.call("OpenAttempt", { run, leaseSeconds: LEASE_SECONDS });
    const renewal = { attempt: attempt.id, leaseSeconds: LEASE_SECONDS };
    const renew = () => this.call("Renew", renewal).catch(console.error);
    const timer = setInterval(renew, (LEASE_SECONDS * 1000) / 3);
    let clean = false;
    try {
      const result = await body(attempt);
      clean = true;
      return result;
    } finally {
      clearInterval(timer);
      await this.call("EndAttempt", { attempt: attempt.id, clean });
    }
  }

  /** Call `perform` only if the gate releases the effect. Gives `{result}` or `{hold}`, or throws. */
  async effect(attempt, { key, tool, args }, perform) {
    const { kind, permit, effect, hold, message } = await this.call("Submit", {
      run: attempt.run,
      attempt: attempt.id,
      call: { key, tool, argsJson: JSON.stringify(args) },
      requestId: randomUUID(),
    });
    if (kind === "replayed" && effect.resultJson) return { result: JSON.parse(effect.resultJson) };
    if (hold) return { hold };
    if (kind !== "released") throw new Error(message);

    let result;
    try {
      // The permit's arguments, since a person may have edited them.
      result = await perform(JSON.parse(permit.argsJson), permit.idempotencyKey);
    } catch (error) {
      // An arbitrary error does not say whether the effect happened.
      await this.call("Fail", { permit, error: String(error), outcome: "in_doubt" });
      throw error;
    }
    await this.call("Finish", { permit, resultJson: JSON.stringify(result ?? null) });
    return { result };
  }

  close() {
    this.#client.close();
  }
}
