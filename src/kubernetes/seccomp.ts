import { packageJson } from '../base/package.ts';

interface Rule {
  action: string;
  names: string[];
  /** The profile compares only for equality. */
  args?: { index: number; value: number }[];
}

/** Code, the two jumps, and the operand: one instruction of classic BPF. */
type Instruction = [number, number, number, number];

const [LOAD, JUMP_IF_EQUAL, RETURN] = [0x20, 0x15, 0x06];
const [ALLOW, EPERM, ENOSYS] = [0x7fff0000, 0x50001, 0x50026];
const [NUMBER, ARCHITECTURE, ARGUMENTS] = [0, 4, 16];
const ARCHITECTURES = { x86_64: 0xc000003e, aarch64: 0xc00000b7 };

/** policies/seccomp.json as a filter for each architecture, by `uname -m`, in base64. */
export function seccompFilters(): Record<string, string> {
  const { syscalls } = packageJson<{ syscalls: Rule[] }>('policies/seccomp.json');
  const { numbers } = packageJson<{ numbers: Record<string, (number | null)[]> }>('policies/syscalls.json');
  const filters = Object.entries(ARCHITECTURES).map(([machine, id], column) => {
    const rules = syscalls.flatMap((rule) =>
      rule.names.flatMap((name) => {
        const number = numbers[name]?.[column];
        if (number === undefined) throw new Error(`policies/syscalls.json has no number for ${name}`);
        return number === null ? [] : instructionsFor(rule, number);
      }),
    );
    const start: Instruction[] = [
      [LOAD, 0, 0, ARCHITECTURE],
      [JUMP_IF_EQUAL, 1, 0, id],
      [RETURN, 0, 0, ENOSYS],
      [LOAD, 0, 0, NUMBER],
    ];
    return [machine, encode([...start, ...rules, [RETURN, 0, 0, ENOSYS]])];
  });
  return Object.fromEntries(filters);
}

/** The call's number is in the accumulator before these, and after them. */
function instructionsFor({ action, args = [] }: Rule, number: number): Instruction[] {
  const tests = args.flatMap(({ index, value }, position): Instruction[] => [
    [LOAD, 0, 0, ARGUMENTS + 8 * index],
    [JUMP_IF_EQUAL, 0, 2 * (args.length - position) - 1, value],
  ]);
  const reload: Instruction[] = args.length > 0 ? [[LOAD, 0, 0, NUMBER]] : [];
  return [
    [JUMP_IF_EQUAL, 0, tests.length + 1, number],
    ...tests,
    [RETURN, 0, 0, action === 'SCMP_ACT_ALLOW' ? ALLOW : EPERM],
    ...reload,
  ];
}

function encode(program: Instruction[]): string {
  const bytes = Buffer.alloc(8 * program.length);
  for (const [index, [code, ifTrue, ifFalse, operand]] of program.entries()) {
    bytes.writeUInt16LE(code, 8 * index);
    bytes.set([ifTrue, ifFalse], 8 * index + 2);
    bytes.writeUInt32LE(operand, 8 * index + 4);
  }
  return bytes.toString('base64');
}
