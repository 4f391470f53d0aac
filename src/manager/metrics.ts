import type { Controller } from '../admission/controller.js';
import type { Policy } from '../config/policy.js';
import { FleetMetrics } from '../admission/metrics/fleet.js';
import { controllerMetrics } from '../admission/metrics/controller.js';
import type { ControllerObserver } from '../admission/metrics/observer.js';
import type { ServedCertificate } from '../runtime/certificates/served.js';
import { Instruments, REQUEST_SECONDS } from '../runtime/instruments.js';
import {
  certificateMetrics,
  clientMetrics,
  processMetrics,
  queueMetrics,
} from '../runtime/metrics.js';
import type { ReviewReport } from '../webhook/server/handler.js';
import { JOB_KINDS } from '../webhook/kinds.js';

/** Every metric of a replica, and the hooks that feed them. It is loaded only if they are served. */
export class Metrics {
  private readonly instruments = new Instruments();
  readonly registry = this.instruments.registry;
  readonly onRequest = clientMetrics(this.instruments);
  readonly onReview = webhookMetrics(this.instruments);
  /** By the name of the server. */
  readonly certificates = new Map<string, ServedCertificate>();
  readonly controller: ControllerObserver;
  fleet?: FleetMetrics;
  private followed?: Controller;

  constructor(private readonly policy: Policy) {
    processMetrics(this.instruments);
    certificateMetrics(this.instruments, this.certificates);
    this.controller = {
      ...controllerMetrics(this.instruments, (slice) => this.fleet?.isReusable(slice) ?? false),
      queue: queueMetrics(this.instruments, () => this.followed?.queueDepth ?? 0),
    };
  }

  follow(controller: Controller): void {
    this.followed = controller;
    this.fleet = new FleetMetrics(
      this.instruments,
      controller.caches,
      controller.view,
      this.policy,
    );
  }
}

function webhookMetrics(instruments: Instruments): (report: ReviewReport) => void {
  const reviews = instruments.counter('slicegate_webhook_reviews_total', 'Admission reviews.', {
    kind: JOB_KINDS.map(({ kind }) => kind),
    outcome: ['mutated', 'unchanged', 'refused', 'bad-request'],
  });
  const duration = instruments.histogram(
    'slicegate_webhook_duration_seconds',
    'From the start of an admission review to its answer.',
    REQUEST_SECONDS,
  );
  return ({ kind, outcome, seconds }) => {
    reviews.inc({ kind, outcome });
    duration.observe(seconds);
  };
}
