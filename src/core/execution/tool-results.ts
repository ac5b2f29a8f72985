import { parseExact, stringifyExact } from '../../base/big-integers.ts';
import type { ToolResult } from '../../gateway/mcp-connection.ts';

/** What code gets of a tool's result. `content` has the blocks that say more than a structured `value` does. */
export interface ToolValue {
  value: unknown;
  content?: ToolResult['content'];
}

export function valueOf({ structuredContent: value, content, isError }: ToolResult): ToolValue {
  if (value === undefined || (isError && content.length > 0)) {
    const texts = content.flatMap((block) => (block.type === 'text' ? block.text : []));
    return { value: texts.length === content.length ? texts.join('\n') : content };
  }
  // Most servers repeat the structured content as text, whole or item by item.
  const whole = stringifyExact(value);
  let at = 0;
  const isRepeated = (text: string): boolean => {
    const found = spellingsOf(text)
      .map((spelling) => whole.indexOf(spelling, at))
      .find((index) => index >= 0);
    at = found ?? at;
    return found !== undefined;
  };
  const more = content.filter((block) => block.type !== 'text' || !isRepeated(block.text));
  return more.length > 0 ? { value, content: more } : { value };
}

function spellingsOf(text: string): string[] {
  try {
    return [stringifyExact(parseExact(text)), JSON.stringify(text)];
  } catch {
    return [JSON.stringify(text)];
  }
}
