// Times the review of one JobSet, as the API server would see it, on a steady schedule that a slow
// answer does not hold up.
import { once } from 'node:events';
import https from 'node:https';
import { json } from 'node:stream/consumers';
import { parentPort, workerData } from 'node:worker_threads';
import { podSet } from '../test/support/workloads.js';

const INTERVAL_MS = 50;
const agent = new https.Agent({ keepAlive: true, ca: workerData.ca });
const { template } = podSet({ shape: '4x4x8' });
const review = JSON.stringify({
  apiVersion: 'admission.k8s.io/v1',
  kind: 'AdmissionReview',
  request: {
    uid: 'probe',
    operation: 'CREATE',
    kind: { group: 'jobset.x-k8s.io', version: 'v1alpha2', kind: 'JobSet' },
    namespace: 'bench',
    object: {
      apiVersion: 'jobset.x-k8s.io/v1alpha2',
      kind: 'JobSet',
      metadata: { name: 'probe', labels: { 'kueue.x-k8s.io/queue-name': 'queue' } },
      spec: {
        replicatedJobs: [
          {
            name: 'workers',
            replicas: 2,
            template: { spec: { parallelism: 32, completions: 32, template } },
          },
        ],
      },
    },
  },
});

async function timeReview() {
  const sentAt = performance.now();
  const request = https.request(
    `https://127.0.0.1:${workerData.port}/mutate-jobset-x-k8s-io-v1alpha2-jobset`,
    {
      method: 'POST',
      agent,
      headers: { 'content-type': 'application/json' },
    },
  );
  const [answer] = await once(request.end(review), 'response');
  const { response } = await json(answer);
  if (!response.allowed || !response.patch)
    throw new Error(`the webhook did not mutate: ${JSON.stringify(response)}`);
  return performance.now() - sentAt;
}

// The API server keeps its connections to a webhook, so their handshakes are not part of a review.
await Promise.all([timeReview(), timeReview(), timeReview()]);
const times = [timeReview()];
const schedule = setInterval(() => times.push(timeReview()), INTERVAL_MS);
parentPort.postMessage('started');
await once(parentPort, 'message');
clearInterval(schedule);
parentPort.postMessage(await Promise.all(times));
