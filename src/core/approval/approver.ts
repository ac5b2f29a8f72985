import type { Question } from './question.ts';

/** What a person is asked to allow. Passed secrets are masked in it. */
export interface ApprovalRequest extends Question {
  principal: string;
  session: string | undefined;
  tool: string;
  /** The question for a dialog, where nothing can hide. If it is too long for one, this says where to read it. */
  text: string;
  /** Of the whole question. An approval counts for this alone, and the audit log records it. */
  digest: string;
  /** Aborted when the answer is no longer wanted. */
  signal: AbortSignal;
}

/** Asks a person, and resolves to true for an approval. It may throw one of the `confirmation_*` errors to say why not. */
export type Approver = (request: ApprovalRequest) => Promise<boolean>;
