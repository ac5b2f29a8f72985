import { useEffect, useState } from 'preact/hooks';

export type Failure = Error & { code?: string };

export interface Loaded<T> {
  value?: T;
  /** Of the last try. An earlier value stays beside it. */
  failure?: Failure;
  reload: () => void;
}

/** Loads again when `key` changes, and with `every` again after so many ms, while the page is in view. */
export function useAsync<T>(key: string, load: () => Promise<T>, every?: (value: T | undefined) => number): Loaded<T> {
  const [state, setState] = useState<{ key: string; value?: T; failure?: Failure }>({ key });
  const [round, setRound] = useState(0);
  useEffect(() => {
    let [isWanted, timer] = [true, 0];
    const run = async (first: boolean): Promise<void> => {
      const got: { value?: T; failure?: Failure } =
        first || !document.hidden
          ? await load().then(
              (value) => ({ value, failure: undefined }),
              (failure: Failure) => ({ failure }),
            )
          : {};
      if (!isWanted) return;
      setState((earlier) => ({ ...(earlier.key === key && earlier), ...got, key }));
      if (every) timer = window.setTimeout(() => void run(false), got.failure ? 3000 : every(got.value));
    };
    void run(true);
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [key, round]);
  return { ...(state.key === key && state), reload: () => setRound((last) => last + 1) };
}

export interface Action {
  busy: boolean;
  hasRun: boolean;
  problem: string;
  run: (work: () => Promise<unknown>) => void;
}

export function useAction(): Action {
  const [state, setState] = useState({ busy: false, problem: '' });
  const [hasRun, setHasRun] = useState(false);
  const run = (work: () => Promise<unknown>): void => {
    // A busy button is not disabled, as it would lose the focus.
    if (state.busy) return;
    setHasRun(true);
    setState({ busy: true, problem: '' });
    work().then(
      () => setState({ busy: false, problem: '' }),
      ({ message }: Error) => setState({ busy: false, problem: message }),
    );
  };
  return { ...state, hasRun, run };
}
