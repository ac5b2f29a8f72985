/** Makes one value for each object, such as a session, and keeps it for as long as that object lives. */
export function weakMemo<Key extends object, T>(create: (key: Key) => T): (key: Key) => T {
  const values = new WeakMap<Key, T>();
  return (key) => {
    if (!values.has(key)) values.set(key, create(key));
    return values.get(key) as T;
  };
}
