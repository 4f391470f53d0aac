import { collectDefaultMetrics } from 'prom-client';
import type { TransportOptions } from '../kube/transport.js';
import { certificatesIn, expiryOf } from './certificates/inspect.js';
import type { ServedCertificate } from './certificates/served.js';
import { type Instruments, REQUEST_SECONDS, type Sample } from './instruments.js';
import type { QueueObserver } from './work-queue.js';

// The queue's and the client's names are client-go's, which existing dashboards know.

export function queueMetrics(instruments: Instruments, depth: () => number): QueueObserver {
  const queue = { name: 'slicegate' };
  const known = { name: [queue.name] };
  instruments.gauges('workqueue_depth', 'Keys that wait for a reconcile.', ['name'], () => [
    [queue, depth()],
  ]);
  const adds = instruments.counter('workqueue_adds_total', 'Keys added to the queue.', known);
  const retries = instruments.counter('workqueue_retries_total', 'Reconciles that failed.', known);
  const [waits, reconciles] = [
    ['workqueue_queue_duration_seconds', 'How long a key waited for its reconcile.'] as const,
    ['workqueue_work_duration_seconds', 'How long a reconcile took.'] as const,
  ].map(([name, help]) => instruments.histogram(name, help, REQUEST_SECONDS, ['name']));
  return {
    onAdd: () => adds.inc(queue),
    onStart: (seconds) => waits!.observe(queue, seconds),
    onFinish(seconds, outcome) {
      reconciles!.observe(queue, seconds);
      if (outcome === 'retry') retries.inc(queue);
    },
  };
}

export function clientMetrics(instruments: Instruments): TransportOptions['onRequest'] {
  const requests = instruments.counter(
    'rest_client_requests_total',
    'Requests to the API server. The code is <error> when no answer came.',
    { method: [], resource: [], code: [] },
  );
  const duration = instruments.histogram(
    'rest_client_request_duration_seconds',
    'How long a request other than a watch took.',
    REQUEST_SECONDS,
    ['verb', 'resource'],
  );
  return ({ method, resource, code, seconds }) => {
    // A watch that we end or that breaks has no code either, and is no failed request.
    if (method === 'WATCH' && code === 0) return;
    requests.inc({ method, resource, code: code || '<error>' });
    if (method !== 'WATCH') duration.observe({ verb: method, resource }, seconds);
  };
}

export function certificateMetrics(
  instruments: Instruments,
  certificates: Map<string, ServedCertificate>,
): void {
  instruments.gauges(
    'slicegate_certificate_expiry_timestamp_seconds',
    'When the certificate that a server presents expires.',
    ['server'],
    () =>
      [...certificates].flatMap(([server, { current }]): Sample[] => {
        const [leaf] = certificatesIn(current?.cert ?? '');
        return leaf ? [[{ server }, expiryOf(leaf) / 1000]] : [];
      }),
  );
}

export function processMetrics({ registry }: Instruments): void {
  collectDefaultMetrics({ register: registry });
}
