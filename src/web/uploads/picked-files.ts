/** A file, with its path in the folder that was chosen or dropped. A name that ends in a slash is an empty folder. */
export interface Picked {
  name: string;
  file: File;
}

export function chosen({ files }: HTMLInputElement): Picked[] {
  return [...(files ?? [])].map((file) => ({ name: file.webkitRelativePath || file.name, file }));
}

/** Call during the event, after which its items are gone. */
export async function dropped({ items }: DataTransfer): Promise<Picked[]> {
  const found = [...items].map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  const lists = found.map(async ({ entry, file }) => (entry ? below(entry) : file ? [{ name: file.name, file }] : []));
  return (await Promise.all(lists)).flat();
}

async function below(entry: FileSystemEntry): Promise<Picked[]> {
  if (entry.isFile) {
    const file = await new Promise<File>((resolve, reject) => (entry as FileSystemFileEntry).file(resolve, reject));
    return [{ name: entry.fullPath.slice(1), file }];
  }
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  const files: Picked[] = [];
  for (;;) {
    const batch = await new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
    if (batch.length === 0)
      return files.length > 0 ? files : [{ name: `${entry.fullPath.slice(1)}/`, file: new File([], entry.name) }];
    for (const each of batch) for (const picked of await below(each)) files.push(picked);
  }
}
