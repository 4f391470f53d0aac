// The names in deploy/. They are Google's, so that applying it replaces their controller in place.
// The chart uses them too, whatever its release is called, so only the namespace can differ.

export const NAMESPACE = 'slice-controller-system';
export const DEPLOYMENT_NAME = 'slice-controller-controller-manager';
export const CONTAINER_NAME = 'manager';
export const SERVICE_ACCOUNT_NAME = 'slice-controller-controller-manager';
export const WEBHOOK_SERVICE_NAME = 'slice-controller-webhook-service';
export const METRICS_SERVICE_NAME = 'slice-controller-controller-manager-metrics-service';
export const CERTIFICATE_SECRET_NAME = 'slice-controller-webhook-server-cert';
export const WEBHOOK_CONFIGURATION_NAME = 'slice-controller-mutating-webhook-configuration';
/** Google's controller has nothing like it. The leader creates it. */
export const HISTORY_CONFIG_MAP_NAME = 'slicegate-failure-history';
/** Shared with Google's controller, so that the two never lead at once. */
export const LEASE_NAME = 'a17d1262.my.domain';
