import { z } from 'zod';
import type { Caller, CommonArguments } from '../core/caller.ts';
import type { Core } from '../core/core.ts';
import type { Answer } from '../core/outcome.ts';
import type { Operation } from '../core/pipeline.ts';
import type { Profile } from '../policy/profile.ts';
import type { Settings } from '../policy/settings.ts';
import { readArguments } from './arguments.ts';

type Shape = Record<string, z.ZodType>;

/** What a tool does to the world, from which its annotations follow. */
export type Effect = 'reads' | 'adds' | 'destroys';

export interface Definition<In extends Shape, Out extends Shape, Fields> {
  name: string;
  title: string;
  description: string;
  effect: Effect;
  idempotent: boolean;
  /** Whether it can reach a package index or an allowed host. */
  openWorld?: boolean;
  /** Under every preset. */
  asksPerson?: boolean;
  offered?: (settings: Settings, profile: Profile) => boolean;
  /** What the description adds for one principal. */
  remarks?: (profile: Profile) => string[];
  input: In;
  /** The fields beside those of every result. Each may be absent, as it is from a failure. */
  output: Out;
  operation: Operation<z.output<z.ZodObject<In>>, Fields>;
}

export interface Tool<In extends Shape = Shape, Fields = object>
  extends Omit<Definition<In, Shape, Fields>, 'operation'> {
  schema: z.ZodObject;
  /** Reads the arguments, and runs the operation. Bad ones make a failed call like any other. */
  call: (core: Core, caller: Caller, given: Record<string, unknown>) => Promise<Answer<Fields>>;
}

/** The compiler holds the operation to both schemas. */
export function defineTool<In extends Shape, Out extends Shape, Fields extends Partial<z.input<z.ZodObject<Out>>>>({
  operation,
  ...definition
}: Definition<In, Out, Fields>): Tool<In, Fields> {
  const { name } = definition;
  const schema = z.strictObject(definition.input);
  const call: Tool<In, Fields>['call'] = (core, caller, given) => {
    try {
      return core.run({
        caller,
        name,
        operation,
        args: readArguments(name, schema, given) as z.output<z.ZodObject<In>> & CommonArguments,
      });
    } catch (error) {
      return core.run<object, Fields>({ caller, name, operation: () => Promise.reject(error), args: {} });
    }
  };
  return { ...definition, schema, call };
}
