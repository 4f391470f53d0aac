import { Counter, Gauge, Histogram, Registry } from 'prom-client';

export const REQUEST_SECONDS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30];

type Labels = Record<string, string>;
export type Sample = [labels: Labels, value: number];

/** Makes metrics in one registry. */
export class Instruments {
  readonly registry = new Registry();

  /** Every combination of the known values starts at 0, or `increase` would miss its first event. */
  counter(name: string, help: string, known: Record<string, readonly string[]> = {}): Counter {
    const labelNames = Object.keys(known);
    const counter = new Counter({ name, help, labelNames, registers: [this.registry] });
    const combinations = Object.entries(known).reduce<Labels[]>(
      (soFar, [label, values]) =>
        soFar.flatMap((labels) => values.map((value) => ({ ...labels, [label]: value }))),
      [{}],
    );
    for (const labels of combinations) counter.inc(labels, 0);
    return counter;
  }

  /** A counter whose growth since the last scrape is asked for at each scrape. */
  accruing(name: string, help: string, growth: () => number): void {
    const counter: Counter = new Counter({
      name,
      help,
      registers: [this.registry],
      collect: () => counter.inc(growth()),
    });
  }

  histogram(name: string, help: string, buckets: number[], labelNames: string[] = []): Histogram {
    return new Histogram({ name, help, buckets, labelNames, registers: [this.registry] });
  }

  /** Read at each scrape. */
  gauge(name: string, help: string, read: () => number): void {
    this.gauges(name, help, [], () => [[{}, read()]]);
  }

  /** Read at each scrape. Samples with the same labels are added up. */
  gauges(name: string, help: string, labelNames: string[], read: () => Sample[]): void {
    const gauge: Gauge = new Gauge({
      name,
      help,
      labelNames,
      registers: [this.registry],
      collect: () => {
        gauge.reset();
        for (const [labels, value] of read()) gauge.inc(labels, value);
      },
    });
  }
}
