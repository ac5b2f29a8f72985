// What the console's routes answer. src/web reads these types, so the file imports nothing.

type Amounts = Record<'memory_mb' | 'disk_mb', number>;

export interface SessionRow {
  owner: string;
  owner_name?: string;
  name: string;
  state: string;
  environment: string;
  last_used: string;
  expires: string;
  /** A line about its latest work, for its owner. */
  summary?: string;
  /** Those that a person has opened for it. */
  allowed_hosts?: { host: string; expires: string }[];
  /** Of one that is running. */
  usage?: Amounts;
  limits?: Amounts;
}

export interface ApprovalRow {
  id: string;
  principal: string;
  name?: string;
  session?: string;
  tool: string;
  summary: string;
  state: 'waiting' | 'allowed' | 'denied' | 'lapsed' | 'withdrawn';
  /** Its call's place in the order. */
  sent: number;
  asked: number;
  expires: number;
  closed?: number;
  decidedBy?: { principal: string; name?: string };
  reason?: string;
  /** The request that has taken its place. */
  next?: string;
  /** The earlier call that has to end before its own can run. */
  waitsFor?: string;
  /** Its call's, once that runs or has ended. */
  status?: string;
}

export interface ApprovalDetails extends ApprovalRow {
  heading: string;
  /** With all that could hide spelt out. */
  parts: { title: string; text: string }[];
  digest: string;
  canTry: boolean;
  /** Why this person may not decide it. */
  barrier?: string;
}
