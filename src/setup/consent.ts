import { PymcpError } from '../base/errors.ts';
import { askYesOrNo } from './terminal.ts';

/** The user's yes to what set-up is about to install. Each method throws without it. */
export class Consent {
  readonly #yes: boolean;
  #given = false;

  constructor(yes = false) {
    this.#yes = yes;
  }

  async require(plan: string): Promise<void> {
    process.stderr.write(`${plan}\n`);
    const answer = this.#yes || (await askYesOrNo('Go on?'));
    if (answer === undefined)
      throw new PymcpError(
        'confirmation_unavailable',
        'There is no terminal to ask on.',
        'Run `pymcp setup --yes` to agree.',
      );
    if (!answer)
      throw new PymcpError(
        'confirmation_declined',
        'Nothing more was installed.',
        'Run `pymcp setup` when you are ready.',
      );
    this.#given = true;
  }

  /** For a step that every engine's plan announces, so that the user is asked once. */
  async requireUnlessGiven(plan: string): Promise<void> {
    if (!this.#given) await this.require(plan);
  }
}
