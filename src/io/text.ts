// Reading the text files that users write.
import { RefusedError } from './errors.js';

const MAX_LINE_CHARACTERS = 1 << 20;

/** The trimmed, non-blank lines of UTF-8 text, with any line ending. `name` is for messages. */
export async function readList(chunks: AsyncIterable<Uint8Array>, name: string): Promise<string[]> {
  const decoder = new TextDecoder();
  const lines: string[] = [];
  let rest = '';
  const take = (text: string): void => {
    if (text.includes('\0')) throw new RefusedError(`${name} is UTF-16 or not text; save it as UTF-8, one name a line`);
    const parts = (rest + text).split(/[\r\n]/);
    rest = parts.pop()!;
    if (rest.length > MAX_LINE_CHARACTERS) throw new RefusedError(`${name} has a line of more than 1 MiB`);
    for (const part of parts) if (part.trim() !== '') lines.push(part.trim());
  };
  for await (const chunk of chunks) take(decoder.decode(chunk, { stream: true }));
  take(`${decoder.decode()}\n`);
  return lines;
}
