apiVersion: v1
kind: Service
metadata:
  name: outgate
  namespace: outgate
spec:
  selector: { app.kubernetes.io/name: outgate }
  ports:
    - { name: proxy, port: 3128, targetPort: proxy }
