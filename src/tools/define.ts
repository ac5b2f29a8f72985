import { z } from 'zod';
import type { Settings } from '../policy/settings.ts';
import type { Call } from '../core/call.ts';
import type { Outcome } from '../core/jobs/job.ts';

type Shape = Record<string, z.ZodType>;

/** What a tool does to the world, from which its annotations follow. */
export type Effect = 'reads' | 'adds' | 'destroys';

export interface Definition<In extends Shape, Out extends Shape> {
  name: string;
  title: string;
  description: string;
  effect: Effect;
  idempotent: boolean;
  /** Whether it can reach a package index or an allowed host. */
  openWorld?: boolean;
  offered?: (settings: Settings) => boolean;
  input: In;
  /** The fields beside those of every result. Each may be absent, as it is from a failure. */
  output: Out;
  run: (args: z.output<z.ZodObject<In>>, call: Call) => Promise<Partial<z.input<z.ZodObject<Out>>> | Outcome>;
}

export interface Tool extends Omit<Definition<Shape, Shape>, 'run'> {
  schema: z.ZodObject;
  run: (args: Record<string, unknown>, call: Call) => Promise<Record<string, unknown>>;
}

export function defineTool<In extends Shape, Out extends Shape>(definition: Definition<In, Out>): Tool {
  return { ...definition, schema: z.strictObject(definition.input), run: definition.run as unknown as Tool['run'] };
}
