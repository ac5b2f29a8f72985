import { z } from 'zod';

export function paged(fallback: number) {
  return {
    limit: z.int().min(1).max(1000).default(fallback).describe('Entries at most.'),
    cursor: z.string().max(20_000).optional().describe('The last `next_cursor`.'),
  };
}

export const nextCursor = { next_cursor: z.string().describe('Present if there is more.') };
