- id: fairlogic-fmt
  name: Lay out fairlogic rule files
  entry: fairlogic fmt
  language: python
  files: \.fl$
  exclude: (^|/)certificate\.fl$
- id: fairlogic-check
  name: Check a fairlogic policy
  entry: fairlogic check
  args: [policy.fl]
  language: python
  pass_filenames: false
  always_run: true
