// What runs inside the thread that `listenInThread` starts.
import { parentPort, workerData } from 'node:worker_threads';
import { messageOf } from '../kube/errors.js';
import { withBodyBudget } from '../runtime/body-budget.js';
import { ServedCertificate } from '../runtime/certificates/served.js';
import { listen } from '../runtime/listener.js';
import type { Log } from '../runtime/log.js';
import { createWebhookHandler, LARGEST_BODY } from '../webhook/server/handler.js';
import type { FromThread, ThreadStart, ToThread } from './webhook-thread.js';

const { address, options, pair } = workerData as ThreadStart;
const send = (message: FromThread): void => parentPort!.postMessage(message);
const logAt =
  (level: keyof Log): Log[keyof Log] =>
  (fields: object | string, message?: string) =>
    send({ kind: 'log', level, fields: fields as object, message });

const certificate = new ServedCertificate();
if (pair) certificate.serve(pair);
const webhooks = createWebhookHandler({
  options,
  log: { debug: logAt('debug'), info: logAt('info'), warn: logAt('warn'), error: logAt('error') },
  onReview: (report) => send({ kind: 'review', report }),
});
const handler = withBodyBudget(webhooks, { largestBody: LARGEST_BODY });

try {
  const listener = await listen(address, '--webhook-bind-address', handler, certificate);
  parentPort!.on('message', (message: ToThread) => {
    if (message.kind === 'certificate') certificate.serve(message.pair);
    else void listener.close().then(() => process.exit());
  });
  send({ kind: 'listening', address: listener.address });
} catch (error) {
  send({ kind: 'cannot-listen', message: messageOf(error) });
}
