import { deployFile, objectsIn } from './installation.js';

export const alertGroups = () => objectsIn(deployFile('monitoring/alerts.yaml'))[0].spec.groups;

export const alertRules = () => alertGroups().flatMap(({ rules }) => rules);

/** With a duration in place of each of Grafana's variables. */
export function dashboardQueries() {
  const { panels } = JSON.parse(deployFile('monitoring/dashboard.json'));
  return panels.flatMap(({ targets }) => targets.map(({ expr }) => expr.replace(/\$__\w+/g, '5m')));
}

/** The names that a query selects: every word that is no function, keyword, label or duration. */
export function metricsIn(query) {
  const bare = query.replace(/\{[^}]*\}|\[[^\]]*\]|\bby \([^)]*\)/g, '');
  return bare.match(/\b[a-z]\w*\b(?!\s*\()/g).filter((word) => word !== 'or');
}

/** The samples of Prometheus's text format, by `name{labels}` as written. */
export function samplesIn(text) {
  const lines = text.split('\n').filter((line) => line && !line.startsWith('#'));
  return Object.fromEntries(
    lines.map((line) => /^(.*) (\S+)$/.exec(line)).map(([, key, value]) => [key, Number(value)]),
  );
}
