/** A log that keeps each line's message in `messages`. */
export function memoryLog() {
  const messages = [];
  const record = (...parts) => void messages.push(parts.at(-1));
  return { messages, debug: record, info: record, warn: record, error: record };
}
