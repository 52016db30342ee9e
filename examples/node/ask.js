// Asks Turnwire one question and prints the reply:
//   npm ci && node ask.js "When is the central branch open?"
// The records are described in schemas/request.schema.json and schemas/event.schema.json.
import { randomUUID } from "node:crypto";
import kafkajs from "kafkajs";

const env = (name) =>
  process.env[`TURNWIRE_${name}`] ?? fail(`Set TURNWIRE_${name}, as in a client's credentials file.`);
const topic = (kind) => `${env("NAMESPACE")}.${kind}.${env("CLIENT")}`;

function fail(message) {
  console.error(message);
  process.exit(1);
}

const request = {
  conversation_id: randomUUID(),
  request_id: randomUUID(),
  content: process.argv[2] ?? fail("Give the question as one argument."),
};
const kafka = new kafkajs.Kafka({
  brokers: env("KAFKA_BOOTSTRAP").split(","),
  sasl: { mechanism: "scram-sha-256", username: env("KAFKA_USERNAME"), password: env("KAFKA_PASSWORD") },
  logLevel: kafkajs.logLevel.NOTHING,
});
const producer = kafka.producer();
const consumer = kafka.consumer({
  // A client may use only the groups that start with its own name.
  groupId: `${env("NAMESPACE")}.client.${env("CLIENT")}.${randomUUID()}`,
  readUncommitted: false, // That is, read_committed.
  maxWaitTimeInMs: 500,
});

let onEnding;
const ending = new Promise((resolve) => (onEnding = resolve));
const fetching = new Promise((resolve) => consumer.on(consumer.events.FETCH, resolve));
setTimeout(fail, 300_000, "There was no reply in five minutes.").unref();

await Promise.all([producer.connect(), consumer.connect()]);
await consumer.subscribe({ topic: topic("events") });
await consumer.run({
  autoCommit: false,
  async eachMessage({ message }) {
    const event = JSON.parse(message.value);
    const isTerminal = ["turn.completed", "turn.failed", "turn.cancelled"].includes(event.type);
    if (isTerminal && event.request_id === request.request_id) onEnding(event);
  },
});

// Only after a first fetch is it fixed where to read from. Until then a reply could be missed.
await fetching;
await producer.send({
  topic: topic("requests"),
  messages: [{ key: request.conversation_id, value: JSON.stringify(request) }],
});

const event = await ending;
await Promise.all([producer.disconnect(), consumer.disconnect()]);
if (event.type !== "turn.completed") fail(`${event.type}: ${event.error?.message ?? event.reason}`);
console.log(event.content);
