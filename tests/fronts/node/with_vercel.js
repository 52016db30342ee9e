// Vercel's AI SDK: a tool through each of its three providers, whole and streamed.
import { openai } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const compatible = createOpenAICompatible({
  name: "turnwire",
  baseURL: process.env.OPENAI_BASE_URL,
  apiKey: process.env.OPENAI_API_KEY,
});
const locate = tool({
  description: "Say where the user is.",
  inputSchema: z.object({ precise: z.boolean() }),
  execute: async () => "In Oslo",
});

const outputs = [];
for (const model of [openai("clerk"), openai.chat("clerk"), compatible("clerk")]) {
  for (const ask of [generateText, streamText]) {
    const options = { model, tools: { locate }, stopWhen: stepCountIs(3), maxRetries: 0 };
    const result = await ask({ ...options, prompt: "Near me?" });
    outputs.push((await result.steps).at(-1).text);
  }
}

// A later turn, whose history this provider sends as references.
const messages = [{ role: "user", content: "Any tea?" }];
const first = await generateText({ model: openai("clerk"), messages });
messages.push(...first.response.messages, { role: "user", content: "Sure?" });
outputs.push((await generateText({ model: openai("clerk"), messages })).text);

console.log(JSON.stringify(outputs));
