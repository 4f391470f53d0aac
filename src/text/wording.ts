/** The API's limit for the message of a condition or of an admission check. */
export const MESSAGE_LIMIT_BYTES = 32_768;

const ELLIPSIS = '...';

/** Cuts to `maxBytes` of UTF-8 on a character boundary, and shows that it did. */
export function cutToBytes(text: string, maxBytes: number): string {
  if (Buffer.byteLength(text) <= maxBytes) return text;
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(maxBytes - ELLIPSIS.length));
  return text.slice(0, read) + ELLIPSIS;
}

/** `a, b, c and 4 more`. */
export function listSome(items: readonly string[], most = 3, separator = ', '): string {
  const rest = items.length - most;
  return items.slice(0, most).join(separator) + (rest > 0 ? ` and ${rest} more` : '');
}

/** `1 Slice`, `2 Slices`. */
export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** A duration as the flags take it: `90s` is `1m30s`. */
export function formatDuration(ms: number): string {
  const hours = Math.floor(ms / 3_600_000);
  const minutes = Math.floor(ms / 60_000) % 60;
  const seconds = (ms % 60_000) / 1000;
  return (
    [hours && `${hours}h`, minutes && `${minutes}m`, seconds && `${seconds}s`]
      .filter(Boolean)
      .join('') || '0s'
  );
}
