# Four servers of a small embedding model, which share GPUs by time slices. Give the chart deployment.values.yaml first.
#   kubectl apply --filename deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: embeddings
spec:
  replicas: 4
  # An update then needs no spare slice.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app: embeddings}
  template:
    metadata:
      labels: {app: embeddings}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ollama
          image: ollama/ollama:rocm
          env:
            - {name: HOME, value: /tmp}
          lifecycle:
            postStart:
              exec:
                command: [sh, -c, "until ollama list; do sleep 1; done; ollama pull nomic-embed-text"]
          ports:
            - {name: http, containerPort: 11434}
          readinessProbe:
            httpGet: {path: /, port: http}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits:
              # One slice. It limits nothing, so the models that share a GPU must fit into its memory together.
              amd.com/gpu: 1
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: embeddings
spec:
  selector: {app: embeddings}
  ports:
    - {name: http, port: 11434, targetPort: http}
