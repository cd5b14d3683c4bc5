version: 1
name: approval

workflows:
  refund: flows.py:Refund
