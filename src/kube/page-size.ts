import { TimeoutError } from './errors.js';
import { AnswerTooLargeError } from './exchange.js';

const MOST_OBJECTS = 500;
const DEFAULT_WANTED_BYTES = 4 * 2 ** 20;
const MOST_BYTES = 8 * 2 ** 20;
const SHRINK_FACTOR = 8;

/**
 * How many objects of one kind to ask for in a page. The server bounds a page only by count, and
 * 500 large Workloads are hundreds of megabytes, so the count follows the size of the last page.
 */
export class PageSize {
  private limit = MOST_OBJECTS;

  constructor(private readonly wantedBytes = DEFAULT_WANTED_BYTES) {}

  /** `request` resolves to a page and the length of its text, and gives up past `mostBytes`. */
  async read<Page extends { items: unknown[] }>(
    request: (limit: number, mostBytes: number) => Promise<{ page: Page; bytes: number }>,
  ): Promise<Page> {
    for (let { limit } = this; ;) {
      try {
        const { page, bytes } = await request(limit, limit > 1 ? MOST_BYTES : Infinity);
        const fitting = Math.ceil((this.wantedBytes * Math.max(page.items.length, 1)) / bytes);
        this.limit = Math.min(fitting, limit * 2, MOST_OBJECTS);
        return page;
      } catch (error) {
        // A server may run out of time on a large page before it has sent any of it.
        if (error instanceof AnswerTooLargeError || error instanceof TimeoutError)
          this.limit = limit = Math.ceil(limit / SHRINK_FACTOR);
        if (!(error instanceof AnswerTooLargeError)) throw error;
      }
    }
  }
}
