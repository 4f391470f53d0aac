import type { KubeObject, Node, Resource } from './types.js';

export function resource<T = KubeObject>(
  apiVersion: string,
  kind: string,
  plural: string,
): Resource<T> {
  return { apiVersion, kind, plural };
}

export const NODES = resource<Node>('v1', 'Node', 'nodes');
export const NAMESPACES = resource('v1', 'Namespace', 'namespaces');
export const EVENTS = resource('events.k8s.io/v1', 'Event', 'events');
