import { json } from 'node:stream/consumers';
import type { Fields } from '../support/agent.ts';
import { listen } from '../support/servers.ts';

export type Step = [tool: string, args: Fields];

/**
 * Speaks the OpenAI API. For a message it makes the calls that `script` gives, one at a time, and then says what they answered.
 * `results` has each tool's answer, as the model got it.
 */
export async function scriptedModel(script: (message: string) => Step[]) {
  const [results, requests] = [new Map<string, Fields>(), [] as Fields[]];
  const textOf = ({ content }: Fields): string =>
    typeof content === 'string' ? content : (content ?? []).map((part: Fields) => part.text ?? '').join('');
  const { url } = await listen(
    (request, response) => {
      if (request.method === 'GET')
        return void response.setHeader('content-type', 'application/json').end('{"data": [{"id": "scripted"}]}');
      void json(request).then((given) => {
        const { messages } = given as { messages: Fields[] };
        requests.push(given as Fields);
        const asked = messages.findLastIndex((each) => each.role === 'user' && script(textOf(each)).length > 0);
        const answers = messages.slice(asked).filter(({ role }) => role === 'tool');
        for (const each of answers) results.set(each.tool_call_id, JSON.parse(textOf(each)));
        const [name, args] = script(textOf(messages[asked] ?? {}))[answers.length] ?? [];
        const call = {
          index: 0,
          id: `call-${requests.length}`,
          type: 'function',
          function: { name, arguments: JSON.stringify(args) },
        };
        const said = answers
          .map((each) => JSON.parse(textOf(each)))
          .map(({ status, stdout }) => stdout?.trim() || status);
        const delta = name ? { tool_calls: [call] } : { content: `Done: ${said.join(' and ')}` };
        const chunks = [
          { delta: { role: 'assistant', ...delta } },
          { delta: {}, finish_reason: name ? 'tool_calls' : 'stop' },
        ];
        response.setHeader('content-type', 'text/event-stream');
        for (const chunk of chunks)
          response.write(`data: ${JSON.stringify({ choices: [{ index: 0, ...chunk }] })}\n\n`);
        response.end('data: [DONE]\n\n');
      });
    },
    undefined,
    '127.0.0.1',
  );
  return { url: `${url}/v1`, results, requests };
}
