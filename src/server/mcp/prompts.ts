import { type GetPromptResult, type Prompt, ProtocolError, ProtocolErrorCode } from '@modelcontextprotocol/server';

interface Template extends Prompt {
  text: (args: Record<string, string | undefined>) => string;
}

const templates: Template[] = [
  {
    name: 'explore_data',
    title: 'Explore a data file',
    description: 'Load a file, describe it, and plot what stands out.',
    arguments: [
      { name: 'path', description: 'In the workspace or a shared folder.', required: true },
      { name: 'question', description: 'What you want to know.' },
    ],
    text: ({ path, question }) =>
      `Explore the data file ${JSON.stringify(path)}. Look at its first bytes with read_file, then load it with execute_python. ` +
      'Report its size, columns, types, missing values and oddities, and plot what stands out. Leave the file as it is.' +
      (question ? `\n\nThen answer this: ${question}` : ''),
  },
  {
    name: 'debug_error',
    title: 'Debug an error',
    description: 'Reproduce an error, find its cause, and try a fix without effect first.',
    arguments: [
      { name: 'error', description: 'The message or traceback.', required: true },
      { name: 'code', description: 'The code, or its path.' },
    ],
    text: ({ error, code }) =>
      'Reproduce this error with execute_python and `dry_run: true`, so that nothing changes. Find its cause, try the smallest fix ' +
      `the same way, and only then apply it. Say what the cause was.\n\nThe error:\n${error}${code ? `\n\nThe code:\n${code}` : ''}`,
  },
];

export const prompts: Prompt[] = templates.map(({ text: _, ...prompt }) => prompt);

export function getPrompt(name: string, args: Record<string, string> = {}): GetPromptResult {
  const template = templates.find((each) => each.name === name);
  if (!template)
    throw new ProtocolError(
      ProtocolErrorCode.InvalidParams,
      `There is no such prompt. There are: ${prompts.map((each) => each.name).join(', ')}.`,
    );
  const missing = template.arguments?.find((argument) => argument.required && !args[argument.name]);
  if (missing)
    throw new ProtocolError(
      ProtocolErrorCode.InvalidParams,
      `The prompt ${name} needs the argument \`${missing.name}\`.`,
    );
  return {
    description: template.description,
    messages: [{ role: 'user', content: { type: 'text', text: template.text(args) } }],
  };
}
