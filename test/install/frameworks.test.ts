// The recipes of docs/frameworks.md, with the real packages. Each scripted model answers with the last result that it saw.
import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { packagePath } from '../../src/base/package.ts';
import { folderWith } from '../support/cleanup.ts';
import { Installation, PYMCP } from '../support/installation.ts';
import { run } from '../support/programs.ts';

const PACKAGES = [
  'pydantic-ai-slim[mcp]==2.84.0',
  'openai-agents==0.30.0',
  'langchain==1.7.1',
  'langchain-mcp-adapters==0.3.2',
];
const bin = folderWith();

beforeAll(async () => {
  await run('bash', ['scripts/python-tools.sh', 'frameworks', ...PACKAGES], { cwd: packagePath('.') });
  symlinkSync(PYMCP, join(bin, 'pymcp'));
});

function ask(heading: string, model: string): Promise<string> {
  const page = readFileSync(packagePath('docs/frameworks.md'), 'utf8');
  const recipe = new RegExp(`## ${heading}\n.*?\`\`\`python\n(.*?)\`\`\``, 's').exec(page)?.[1];
  const { env, folder } = new Installation({ OPENAI_AGENTS_DISABLE_TRACING: '1' });
  const program = `${recipe}\n${model}\nimport asyncio\nprint(asyncio.run(ask(model, 'Go on.')))`;
  return run(packagePath('.cache/frameworks/bin/python'), ['-c', program], {
    cwd: folder,
    env: { ...env, PATH: `${bin}:${env.PATH}` },
  });
}

test('pydantic-ai goes on after three errors', async () => {
  const model = `
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
codes = ['1/0', 'x', '[][0]', '6 * 7']
def respond(messages, info):
    part = ToolCallPart('execute_python', {'code': codes.pop(0)}) if codes else TextPart(str(messages[-1].parts[0].content))
    return ModelResponse([part])
model = FunctionModel(respond)`;
  expect(await ask('pydantic-ai', model)).toContain("'result_json': 42");
});

test("the OpenAI Agents SDK gets a long call's job, and then its result", async () => {
  const model = `
import re
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
last = lambda call: str(call.input[-1]['output'])
model = ScriptedModel([
    [function_call('execute_python', {'code': 'import time; time.sleep(7); 6 * 7'}, call_id='1')],
    ModelStep.respond(lambda call: [function_call('get_job', {'job_id': re.search(r'job-\\w+', last(call))[0], 'wait_secs': 45}, call_id='2')]),
    ModelStep.respond(lambda call: [assistant_message(last(call))]),
])`;
  expect(await ask('OpenAI Agents SDK', model)).toContain('=> 42');
});

test("LangChain's server for each call has the variables of the one before", async () => {
  const model = `
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
codes = ['x = 6', 'x * 7']
class Scripted(BaseChatModel):
    _llm_type = 'scripted'
    def bind_tools(self, tools, **options): return self
    def _generate(self, messages, *_, **options):
        calls = [{'name': 'execute_python', 'args': {'code': codes.pop(0)}, 'id': str(len(codes))}] if codes else []
        return ChatResult(generations=[ChatGeneration(message=AIMessage('' if calls else messages[-1].text, tool_calls=calls))])
model = Scripted()`;
  expect(await ask('LangChain', model)).toContain('=> 42');
});
