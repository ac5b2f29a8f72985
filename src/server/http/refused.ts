import { PymcpError } from '../../base/errors.ts';

/** The provider has said who it is, and they may not come in. The audit log names them. */
export class Refused extends PymcpError {
  readonly principal: string;

  constructor(principal: string, message: string, nextStep?: string) {
    super('forbidden', message, nextStep);
    this.principal = principal;
  }
}

/** A token that is good, but was not asked for with the scopes that are needed. */
export class InsufficientScope extends Refused {}
