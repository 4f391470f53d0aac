import type { RequestListener } from 'node:http';
import { answerText, pathOf } from './listener.js';

/** What the health endpoints report. Each part of start-up replaces these functions as it goes. */
export interface Health {
  /** Why the replica is not ready. `/readyz` passes while it names nothing. */
  obstacles: () => string[];
  /** Why the replica can do nothing and should be restarted. `/healthz` passes while it names nothing. */
  faults: () => string[];
}

export function healthHandler(health: Health): RequestListener {
  return (request, response) => {
    const path = pathOf(request.url);
    if (path !== '/healthz' && path !== '/readyz')
      return answerText(response, 404, 'this port serves /healthz and /readyz');
    const [state, found] =
      path === '/readyz' ? ['ready', health.obstacles()] : ['healthy', health.faults()];
    if (found.length > 0) answerText(response, 503, `not ${state}: ${found.join('; ')}`);
    else answerText(response, 200, 'ok');
  };
}
