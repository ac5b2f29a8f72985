// What the console's routes answer. src/web reads these types, so the file imports nothing.

type Amounts = Record<'memory_mb' | 'disk_mb', number>;

export interface SessionRow {
  owner: string;
  name: string;
  state: string;
  environment: string;
  last_used: string;
  expires: string;
  /** Of one that is running. */
  usage?: Amounts;
  limits?: Amounts;
}

export interface ApprovalRow {
  id: string;
  principal: string;
  session?: string;
  tool: string;
  asked: number;
  expires: number;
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
