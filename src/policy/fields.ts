import { z } from 'zod';
import { parseHostRule } from './host-rules.ts';

// What the parts of a policy are made of.

export const text = z.string().min(1);
export const whole = (min: number, max: number, about: string) => z.int().min(min).max(max).describe(about);
export const list = (about: string, item: z.ZodString = text) => z.array(item).describe(about);
export const variable = z.string().regex(/^[A-Za-z_]\w*$/, 'give a variable name');
export const headerName = z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, "give a header's name");
export const url = z
  .string()
  .refine((value) => /^https?:\/\//i.test(value) && URL.canParse(value), 'give an http or https URL');
export const hostRule = z
  .string()
  .refine(parseHostRule, 'write `host`, `host:port`, `*.domain` or `host@CIDR`, with no scheme or path');
