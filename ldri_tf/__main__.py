from ldri_tf.cli import main

main()
