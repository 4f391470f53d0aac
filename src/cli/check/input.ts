import { createReadStream } from 'node:fs';

export const LARGEST_INPUT = 32 * 1024 * 1024;

/** Input that cannot be judged at all, as against a job with a mistake. */
export class Unreadable extends Error {
  constructor(
    message: string,
    readonly line?: number,
  ) {
    super(message);
  }
}

const CAUSES: Record<string, string> = {
  ENOENT: 'there is no such file',
  EACCES: 'you may not read this file',
  EISDIR: 'this is a folder; name the files in it',
  ERR_ENCODING_INVALID_ENCODED_DATA: 'this is not UTF-8 text; save it as UTF-8',
};

/** The text of a file, or of standard input for `-`, with plain line ends and no BOM. */
export async function readInput(file: string): Promise<string> {
  try {
    const bytes = await readBytes(file === '-' ? process.stdin : createReadStream(file));
    const text = new TextDecoder('utf-8', { fatal: true }).decode(bytes);
    // Files that were joined have a BOM at the start of each.
    return text.replace(/\r\n?/g, '\n').replaceAll('\n\uFEFF', '\n');
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw code ? new Unreadable(CAUSES[code] ?? message) : error;
  }
}

async function readBytes(stream: AsyncIterable<Buffer>): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > LARGEST_INPUT)
      throw new Unreadable(
        `the input is over ${LARGEST_INPUT / 2 ** 20} MiB; split it into several files`,
      );
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
