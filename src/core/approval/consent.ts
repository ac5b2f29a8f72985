import { shorten } from '../../base/text.ts';
import type { PlannedWrite } from '../jobs/step.ts';
import { isAboutPath } from './parts.ts';
import { digestOf, type Part, type Question } from './question.ts';

const SHOWN_LINES = 20;

/**
 * What an approval of a question allows. By its turn, a call may come to do less than was asked: an earlier one has installed the
 * package, or has had the same files approved. That needs no new yes. Anything more does.
 */
export class Consent {
  readonly question: Question;
  readonly #claims: Set<string>;
  readonly #writes: () => PlannedWrite[];

  /** `writes` gives those of earlier calls that the question shows, for as long as nothing else has changed a file. */
  constructor(question: Question, writes: () => PlannedWrite[]) {
    this.question = question;
    this.#claims = new Set(question.parts.flatMap(claimsOf));
    this.#writes = writes;
  }

  covers({ question }: Consent): boolean {
    return question.parts.every((part) => this.#allows(part));
  }

  /** For the top of the question that is asked in this one's place. */
  whatHasChanged({ question }: Consent): Part[] {
    const known = new Set(this.question.parts.flatMap(({ text }) => text.split('\n')));
    const news = question.parts
      .filter((part) => !this.#allows(part))
      .map(({ title, text }) => {
        const lines = text.split('\n').filter((line) => !known.has(line));
        const more = lines.length > SHOWN_LINES ? [`and ${lines.length - SHOWN_LINES} more lines, below`] : [];
        return [
          `${title}:`,
          ...[...lines.slice(0, SHOWN_LINES), ...more].map((line) => `  ${shorten(line, 300)}`),
        ].join('\n');
      });
    return [{ title: 'This call was allowed once, and has not run. What is new since', text: news.join('\n') }];
  }

  #allows(part: Part): boolean {
    const writes = this.#writes();
    return claimsOf(part).every(
      (claim) => this.#claims.has(claim) || writes.some(({ path }) => isAboutPath(claim, path)),
    );
  }
}

function claimsOf(part: Part): string[] {
  return part.claims ?? [digestOf({ heading: '', parts: [part] })];
}
