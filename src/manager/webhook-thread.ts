import { Worker } from 'node:worker_threads';
import { SetupError } from '../kube/errors.js';
import type { KeyPair, ServedCertificate } from '../runtime/certificates/served.js';
import { keepHeapSmall } from '../runtime/heap.js';
import type { Address, Listener } from '../runtime/listener.js';
import type { Log } from '../runtime/log.js';
import type { ReviewReport, WebhookSettings } from '../webhook/server/handler.js';
import type { WebhookOptions } from '../config/policy.js';

export interface ThreadStart {
  address: Address;
  options: WebhookOptions;
  pair?: KeyPair;
}

export type ToThread = { kind: 'certificate'; pair: KeyPair } | { kind: 'close' };

export type FromThread =
  | { kind: 'listening'; address: string }
  | { kind: 'cannot-listen'; message: string }
  | { kind: 'log'; level: keyof Log; fields: object; message?: string }
  | { kind: 'review'; report: ReviewReport };

/**
 * Serves the webhooks from a thread of their own. A user's `kubectl apply` then never waits behind
 * a burst of Workloads or a list of Nodes, nor a verdict behind a huge manifest. A crash of the
 * thread ends the process, as any other would.
 */
export function listenInThread(
  address: Address,
  certificate: ServedCertificate,
  { options, log, onReview }: WebhookSettings,
): Promise<Listener> {
  const workerData: ThreadStart = { address, options, pair: certificate.current };
  // The build puts the thread's entry point beside this code.
  const thread = new Worker(new URL('./webhooks.js', import.meta.url), {
    workerData,
    resourceLimits: { maxYoungGenerationSizeMb: 2 },
  });
  thread.once('online', keepHeapSmall);
  const send = (message: ToThread): void => thread.postMessage(message);
  const ended = new Promise<void>((resolve) => thread.once('exit', () => resolve()));
  certificate.onChange((pair) => send({ kind: 'certificate', pair }));
  const close = (): Promise<void> => {
    send({ kind: 'close' });
    return ended;
  };
  return new Promise((resolve, reject) => {
    thread.on('message', (message: FromThread) => {
      if (message.kind === 'review') onReview?.(message.report);
      else if (message.kind === 'log') log[message.level](message.fields, message.message);
      else if (message.kind === 'listening') resolve({ address: message.address, close });
      else reject(new SetupError(message.message));
    });
  });
}
