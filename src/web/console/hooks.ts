import { useEffect, useRef, useState } from 'preact/hooks';
import { type Loaded, useAsync } from '../hooks.ts';
import { get, withQuery } from './api.ts';

/** The parts of the address after `#/`, up to any query. */
export function useRoute(): string[] {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const changed = (): void => setHash(location.hash);
    addEventListener('hashchange', changed);
    return () => removeEventListener('hashchange', changed);
  }, []);
  return hash
    .replace(/\?.*/, '')
    .split('/')
    .slice(1)
    .filter(Boolean)
    .map((part) => new URLSearchParams(`p=${part}`).get('p') ?? '');
}

export function useLoaded<T>(path: string, ms?: number): Loaded<T> {
  return useAsync(path, () => get<T>(path), ms ? () => ms : undefined);
}

/** Loads it again when `version` changes. What is shown stays meanwhile. */
export function useFollowing({ reload }: Loaded<unknown>, version: string): void {
  const last = useRef(version);
  useEffect(() => {
    if (last.current !== version) reload();
    last.current = version;
  }, [version]);
}

/** It changes while a call runs, and when one has ended. Asking the timeline wakes no sandbox, and makes no audit line. */
export function useWorkspaceVersion(session: string): number {
  const seen = useRef({ since: 0, version: 0 }).current;
  const look = async (): Promise<number> => {
    const path = withQuery(`timeline/${session}`, { since: seen.since, limit: 1 });
    const { now, items } = await get<{ now: number; items: unknown[] }>(path);
    if (seen.since && items.length > 0) seen.version++;
    seen.since = now;
    return seen.version;
  };
  return useAsync(session, look, () => 1500).value ?? 0;
}
