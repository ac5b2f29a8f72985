import { pageData } from '../format.ts';

export const page = pageData<{
  base: string;
  visitor?: { principal: string; name?: string; operator: boolean; approver: boolean; byToken: boolean };
  csrf?: string;
  ways: { provider: boolean; token: boolean };
  problem?: string;
}>();

export const CSRF = { 'x-csrf-token': page.csrf ?? '' };

class Failure extends Error {
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.code = code;
  }
}

export function urlOf(path: string, query: Record<string, string | number | undefined> = {}): string {
  return `${page.base}/api/${withQuery(path, query)}`;
}

export function withQuery(path: string, query: Record<string, string | number | undefined>): string {
  const given = Object.entries(query).flatMap(([name, value]) =>
    value === undefined || value === '' ? [] : [[name, String(value)]],
  );
  return given.length > 0 ? `${path}?${new URLSearchParams(given).toString()}` : path;
}

export async function send<T>(url: string, init: RequestInit): Promise<T> {
  const response = await fetch(url, init).catch(() => {
    throw new Failure('offline', 'The server does not answer.');
  });
  const answer = (await response.json().catch(() => ({}))) as T & { error?: { code: string; message: string } };
  if (response.ok) return answer;
  throw new Failure(answer.error?.code ?? 'failed', answer.error?.message ?? `The server answered ${response.status}.`);
}

function ask<T>(path: string, init: RequestInit): Promise<T> {
  return send<T>(urlOf(path), { ...init, headers: CSRF }).catch((error: Failure) => {
    if (error.code === 'unauthorized') location.reload();
    throw error;
  });
}

export const get = <T>(path: string): Promise<T> => ask(path, {});
export const post = <T>(path: string, body: object = {}): Promise<T> =>
  ask(path, { method: 'POST', body: JSON.stringify(body) });
