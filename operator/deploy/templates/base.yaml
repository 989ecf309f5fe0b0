{{- /* As templates, CRDs are upgraded with the release. Their annotation keeps them on uninstall. */}}
{{- range $path, $_ := .Files.Glob "definitions/*s.yaml" }}
---
{{ $.Files.Get $path }}
{{- end }}
{{- range list "driver" "controller-rbac" "mover-rbac" "reader-rbac" "agent-rbac" "agent-policy" "agent-network" }}
---
{{ $.Files.Get (print . ".yaml") | replace "localpool-system" (quote $.Release.Namespace) }}
{{- end }}
