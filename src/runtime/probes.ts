import type { RequestListener } from 'node:http';
import { answerText, pathOf } from './listener.js';

/** `/healthz` passes while the process answers, and `/readyz` while `obstacles` names nothing. */
export function probeHandler(obstacles: () => string[]): RequestListener {
  return (request, response) => {
    const path = pathOf(request.url);
    if (path !== '/healthz' && path !== '/readyz')
      return answerText(response, 404, 'this port serves /healthz and /readyz');
    const found = path === '/readyz' ? obstacles() : [];
    if (found.length > 0) answerText(response, 503, `not ready: ${found.join('; ')}`);
    else answerText(response, 200, 'ok');
  };
}
