/** A call as the console shows it. src/web reads this type, so the file imports nothing. */
export interface TimelineEntry {
  id: string;
  time: number;
  tool: string;
  via: string;
  /** A result's, or `waiting` for approval. */
  status: string;
  ms?: number;
  dry_run?: boolean;
  path?: string;
  code?: string;
  stdout?: string;
  stderr?: string;
  result?: string;
  /** A traceback, an error or a preview. */
  problem?: string;
  diffs?: { path: string; diff: string }[];
  changes?: Record<'created' | 'modified' | 'deleted', string[]> & {
    counts: Record<'created' | 'modified' | 'deleted', number>;
  };
  reached?: { hosts: string[]; tools: string[] };
  outputs?: { path: string }[];
  /** How many its server still has. The files at `images` outlast that. */
  pictures?: number;
  images?: string[];
  /** What is not shown, and why. */
  note?: string;
  /** Whether there may be a state before it to go back to. */
  undoable?: boolean;
}
