// With its default gates Kueue also evicts for a dead host, and may be the first to.
import { everyKindRunsAgain } from './dead-host-kinds.js';
import { repairable } from './harness/jobs.js';
import { running } from './harness/replicas.js';
import { useStack } from './harness/stack.js';

const test = useStack({ flags: ['--feature-gates=MoveFailedSlices=true'] });

everyKindRunsAgain(test, { atMost: 1 });

for (const peers of ['crash', 'hang']) {
  test(`a job that asks for repair runs again when its peers ${peers}`, async ({
    site,
    outages,
  }) => {
    const { set, lost, host } = await running(site, repairable());
    outages.killHost(host, { peers });
    await site.runs(set, { atMost: 1, replacing: lost });
  });
}
